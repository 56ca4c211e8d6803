MESOS := $(abspath $(CACHE))/mesos-$(firstword $(shell cat scripts/install-mesos.sh test/mesos/requirements.txt | cksum))

MANAGER_ENV += RMPROXY_TEST_MESOS=$(MESOS)
DOWNLOADS += $(MESOS)/.installed

$(MESOS)/.installed:
	@scripts/install-mesos.sh $(@D) test/mesos/requirements.txt
