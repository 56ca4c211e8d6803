HADOOP_EXTRAS := $(abspath $(CACHE))/hadoop-extras-$(firstword $(shell cksum <test/yarn/extras/pom.xml))
LONG_DOWNLOADS += $(HADOOP_EXTRAS)/.installed
MANAGER_ENV += RMPROXY_TEST_HADOOP_EXTRAS=$(HADOOP_EXTRAS)

$(HADOOP_EXTRAS)/.installed: | $(MAVEN)/.installed $(JAVA)/.installed
	@scripts/install-jars.sh $(@D) test/yarn/extras/pom.xml $(MAVEN) $(JAVA)
