package component

// Mesos has the master and DPark, as scripts/install-mesos.sh lays them out.
var Mesos = Component{"Mesos", "RMPROXY_TEST_MESOS", ""}
