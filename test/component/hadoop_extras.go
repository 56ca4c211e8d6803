package component

// HadoopExtras has Tez and MiniKdc, and what MiniDFSCluster needs, as test/yarn/extras/pom.xml lists them.
var HadoopExtras = Component{"Tez and MiniKdc", "RMPROXY_TEST_HADOOP_EXTRAS", "lib"}
