package submit

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rmproxy/rmproxy/test/suite"
)

// siteOf takes names and values in turn.
func siteOf(pairs ...string) string {
	var text strings.Builder
	for i := 0; i < len(pairs); i += 2 {
		text.WriteString("<property><name>" + pairs[i] + "</name><value>" + pairs[i+1] + "</value></property>\n")
	}
	return "<configuration>" + text.String() + "</configuration>"
}

var (
	plainSite = siteOf(rmPrefix+"hostname", "rm")
	haSite    = siteOf(rmPrefix+"ha.enabled", "true", rmPrefix+"ha.rm-ids", "a, b", schedulerKey, "ignored:1",
		rmPrefix+"hostname.a", "one", rmPrefix+"hostname.b", "ignored", schedulerKey+".b", "two:9")
	cachedPath = regexp.MustCompile(`/\w[^\s';,=:]*/rmproxy/submit/(conf-)?\w+`)
)

// client makes a working directory with these files, in which conf, spark and flink are the configurations.
func client(t *testing.T, files map[string]string) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	for name, value := range map[string]string{
		"HOME": dir, "XDG_CACHE_HOME": "", "XDG_CONFIG_HOME": "", "HADOOP_CONF_DIR": "conf", "YARN_CONF_DIR": "", "HADOOP_HOME": "",
		"SPARK_CONF_DIR": "spark", "FLINK_CONF_DIR": "flink", "TEZ_CONF_DIR": "", "PATH": filepath.Join(dir, "bin") + ":" + os.Getenv("PATH"),
	} {
		t.Setenv(name, value)
	}
	var program bytes.Buffer
	_ = binary.Write(&program, binary.LittleEndian, elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1})
	all := map[string]string{"program": program.String(), "conf/yarn-site.xml": plainSite, "bin/hadoop": "#!/bin/sh\n", "spark/empty": "", "flink/config.yaml": ""}
	for _, some := range []map[string]string{all, files} {
		for name, text := range some {
			if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
				t.Fatal(err)
			}
			suite.WriteFile(t, name, text)
		}
	}
	if err := os.Chmod("bin/hadoop", 0o700); err != nil {
		t.Fatal(err)
	}
}

func wrap(t *testing.T, line string, options Options) (command Command, notes string, err error) {
	t.Helper()
	var said strings.Builder
	options.Binary, options.Notes = cmp.Or(options.Binary, "program"), &said
	command, err = Wrap(t.Context(), strings.Fields(line), options)
	return command, said.String(), err
}

func TestWrapAddsToTheLineAndLosesNothing(t *testing.T) {
	const (
		hook       = "BASH_ENV=./rmproxy.tgz/bin/hook.bash"
		sparkAdded = "--conf spark.yarn.appMasterEnv." + hook + " --conf spark.yarn.appMasterEnv.RMPROXY_YARN_SCHEDULER_1=rm:8030 " +
			"--conf 'spark.hadoop.yarn.resourcemanager.scheduler.address=${env.RMPROXY_YARN_SCHEDULER_1:-rm:8030}'"
	)
	for i, test := range []struct {
		line  string
		files map[string]string
		want  string // in the printed command
	}{
		{"spark-submit job.jar --archives x", nil, "spark-submit --archives file://CACHE/rmproxy.tgz " + sparkAdded + " job.jar --archives x"},
		{"spark-submit -v --archives a,b job.jar", nil, "spark-submit " + sparkAdded + " -v --archives a,b,file://CACHE/rmproxy.tgz job.jar"},
		{"spark-sql -S --archives=a -e q", nil, " -S --archives=a,file://CACHE/rmproxy.tgz -e q"},
		{"spark-submit -c spark.archives=a job.py", nil, "--archives a,file://CACHE/rmproxy.tgz "},
		{"pyspark", map[string]string{"spark/spark-defaults.conf": "#spark.archives x\nspark.archives  hdfs\\://a,\\\n  b \r\n"}, "--archives hdfs://a,b,file://"},
		{"pyspark --properties-file own", map[string]string{"spark/spark-defaults.conf": "spark.archives a", "own": "spark.archives=b"}, "--archives b,file://"},
		{"pyspark", map[string]string{"spark/spark-env.sh": "export HADOOP_CONF_DIR=other", "other/yarn-site.xml": haSite}, "SCHEDULER_2=two:9"},
		{"pyspark --conf=spark.hadoop." + schedulerKey + "=own:1", nil, "SCHEDULER_1=own:1 '--conf=spark.hadoop." + schedulerKey + "=${env.RMPROXY_YARN_SCHEDULER_1:-own:1}'"},
		{"java -cp x org.apache.spark.deploy.SparkSubmit job.jar", nil, "SparkSubmit --archives"},

		{"flink run -t yarn-application job.jar", map[string]string{"conf/yarn-site.xml": haSite},
			"flink run -D yarn.ship-archives=CACHE/rmproxy.tgz -D containerized.master.env." + hook +
				" -D containerized.master.env.RMPROXY_YARN_SCHEDULER_1=one:8030 -D containerized.master.env.RMPROXY_YARN_SCHEDULER_2=two:9" +
				" -D 'flink." + schedulerKey + ".a=${env.RMPROXY_YARN_SCHEDULER_1:-one:8030}' -D 'flink." + schedulerKey + ".b=${env.RMPROXY_YARN_SCHEDULER_2:-two:9}'" +
				" -t yarn-application job.jar"},
		{"flink run-application -Dyarn.ship-archives=a;b job.jar", nil, " '-Dyarn.ship-archives=a;b;CACHE/rmproxy.tgz' job.jar"},
		{"flink run -D yarn.ship-archives=[a,b] job.jar", nil, " -D 'yarn.ship-archives=a;b;CACHE/rmproxy.tgz' job.jar"},
		{"flink run job.jar", map[string]string{"flink/config.yaml": "yarn:\n  ship-archives: [a, b]\n"}, "'yarn.ship-archives=a;b;CACHE"},
		{"flink run job.jar", map[string]string{"flink/flink-conf.yaml": "x: *: [\nyarn.ship-archives: a;b # c\n"}, "'yarn.ship-archives=a;b;CACHE"},
		{"flink run -m yarn-cluster job.jar", nil, "flink run -yD yarn.ship-archives=CACHE"},
		{"yarn-session.sh -d", nil, "yarn-session.sh -D yarn.ship-archives=CACHE"},

		{"hadoop jar job.jar in out", nil, "HADOOP_CONF_DIR=CACHE hadoop jar job.jar in out"},
		{"yarn --config conf jar job.jar -archives a in", nil, "yarn --config CACHE jar job.jar -archives a,file://CACHE/rmproxy.tgz in"},
		{"hadoop jar j --conf a=b -conf own.json", map[string]string{"own.json": "{}"}, "HADOOP_CONF_DIR=CACHE hadoop jar j --conf a=b -conf own.json"},
		{"mapred streaming -D tmparchives=a", nil, "-D tmparchives=a,file://CACHE/rmproxy.tgz"},
		{"hadoop jar j -conf own in", map[string]string{"own": siteOf(schedulerKey, "own:1")}, "-conf own -D '" + schedulerKey + "=${env.RMPROXY_YARN_SCHEDULER_1:-own:1}' in"},
		{"hadoop jar j -Dtez.aux.uris=a", map[string]string{"conf/tez-site.xml": siteOf()}, "'-Dtez.aux.uris=a,file://CACHE/rmproxy.tgz#rmproxy.tgz'"},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			client(t, test.files)
			command, _, err := wrap(t, test.line, Options{})
			if got := cachedPath.ReplaceAllString(command.String(), "CACHE"); err != nil || !strings.Contains(got, test.want) {
				t.Errorf("%s: %v\n got %s\nwant %s", test.line, err, got, test.want)
			}
		})
	}
}

func TestTheSchedulerIsFoundAsHadoopFindsIt(t *testing.T) {
	const include = `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">`
	for site, want := range map[string]string{
		"<configuration/>":                "0.0.0.0:8030",
		"\ufeff" + plainSite:              "rm:8030",
		siteOf(schedulerKey, "\n  rm\n "): "rm:8030",
		siteOf(schedulerKey, "[::1]:9"):   "[::1]:9",
		haSite:                            "one:8030 or two:9",

		siteOf("host", "${env.UNSET_HOST:-rm-1}", schedulerKey, "${host}:9"):                                              "rm-1:9",
		`<?xml version="1.0" encoding="ISO8859_1"?>` + plainSite:                                                          "rm:8030",
		`<?xml version="1.0" encoding="ISO-8859-1"?><!-- ` + "\xe9 -->" + plainSite:                                       "rm:8030",
		include + `<xi:include href="more.xml"/><property name="` + schedulerKey + `" value="late:1"/></configuration>`:   "final:1",
		include + `<xi:include href="gone.xml"><xi:fallback>` + plainSite + `</xi:fallback></xi:include></configuration>`: "rm:8030",
	} {
		t.Run(fmt.Sprint(crc32.ChecksumIEEE([]byte(site))), func(t *testing.T) {
			client(t, map[string]string{"conf/yarn-site.xml": site, "conf/more.xml": `<property name="` + schedulerKey + `" value="final:1" final="true"/>`})
			if _, notes, err := wrap(t, "pyspark", Options{}); err != nil || !strings.Contains(notes, "is at "+want+" (") {
				t.Errorf("%s: got %q, %v, want %s", site, notes, err, want)
			}
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for i, test := range []struct {
		line, site, config string
		options            Options
		want               string
	}{
		{line: "./run.sh", want: "say which with --manager"},
		{line: "./run.sh", options: Options{Manager: "storm"}, want: "want flink, spark or hadoop"},
		{line: "flink list", want: "want `flink run`"},
		{line: "pyspark --master local", want: `master is "local"`},
		{line: "pyspark -c spark.hadoop." + schedulerKey + "=${env.RMPROXY_YARN_SCHEDULER_1}", want: "for rmproxy already"},
		{line: "flink run -Dcontainerized.master.env.BASH_ENV=x", want: "sets BASH_ENV"},
		{options: Options{Binary: "bin/hadoop"}, want: "no program for Linux"},
		{site: "<configuration>", want: "yarn-site.xml is not Hadoop's XML"},
		{site: `<include href="yarn-site.xml"/>`, want: "includes itself"},
		{site: siteOf(rmPrefix+"ha.enabled", "true"), want: "ha.rm-ids is empty"},
		{site: siteOf(rmPrefix+"ha.enabled", "true", rmPrefix+"ha.rm-ids", "a"), want: schedulerKey + `.a is ""`},
		{site: siteOf(rmPrefix+"address", "rm:8032"), want: schedulerKey + ` is "0.0.0.0"`},
		{site: siteOf(schedulerKey, "${"+schedulerKey+"}"), want: "want the scheduler's HOST:PORT"},
		{site: haSite, config: "yarn.scheduler = [{ upstream = 'rm:1' }]", want: "lists 1, and yarn-site.xml has 2"},
		{config: "limiter.burst = 0", want: "own.toml:1: limiter.burst"},
		{config: "[kubernetes]", want: "remove the [kubernetes] table"},
	} {
		t.Run(strconv.Itoa(i), func(t *testing.T) {
			client(t, map[string]string{"conf/yarn-site.xml": cmp.Or(test.site, plainSite), "own.toml": test.config})
			test.options.Config = "own.toml"
			if _, _, err := wrap(t, cmp.Or(test.line, "pyspark"), test.options); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("%+v: got %v", test, err)
			}
		})
	}
}

func TestAFinalAddressLeavesTheLineAsItIs(t *testing.T) {
	client(t, map[string]string{"conf/yarn-site.xml": `<property name="` + schedulerKey + `" value="rm:1" final="true"/>`})
	const line = "hadoop jar j -archives a"
	if command, notes, err := wrap(t, line, Options{}); err != nil || command.String() != line || !strings.Contains(notes, "runs unguarded") {
		t.Errorf("got %s, %q, %v", command, notes, err)
	}
}

func TestHadoopKeepsItsSettingsAndTezGetsOneUpload(t *testing.T) {
	client(t, map[string]string{
		"conf/core-site.xml": siteOf("fs.defaultFS", "hdfs://nn"),
		"conf/hadoop-env.sh": "export HADOOP_CONF_DIR=/etc/elsewhere OWN=kept",
		"tez/tez-site.xml":   siteOf("tez.lib.uris", "/tez", tezMasterKey, "A=b"),
		"own.toml":           "[yarn]\non_budget = 'fail'",
		"bin/hadoop": `#!/bin/sh
			case "$1 $2" in
			classpath*) echo "lib/*:tez" ;;
			"fs -test") test -e uploads ;;
			"fs -put") echo "$4" >>uploads ;;
			esac`,
	})
	first, _, err := wrap(t, "hadoop jar j", Options{Config: "own.toml"})
	if again, _, _ := wrap(t, "hadoop jar j", Options{Config: "own.toml"}); err != nil || again.String() != first.String() {
		t.Fatalf("got %s, %v, and then %s", first, err, again)
	}
	dir := strings.TrimPrefix(first.Env[0], "HADOOP_CONF_DIR=")
	seen := newSite()
	for _, name := range []string{"core-site.xml", yarnSite, tezSite} {
		if err := seen.load(filepath.Join(dir, name), 0); err != nil {
			t.Fatal(err)
		}
	}
	uploads, _ := os.ReadFile("uploads")
	for key, want := range map[string]string{
		"fs.defaultFS": "hdfs://nn", rmPrefix + "hostname": "rm", "tez.lib.uris": "/tez",
		tezArchivesKey: strings.TrimSpace(string(uploads)) + "#rmproxy.tgz",
		tezMasterKey:   "A=b,BASH_ENV=./rmproxy.tgz/bin/hook.bash,RMPROXY_YARN_SCHEDULER_1=rm:8030",
	} {
		if got := seen.get(key); got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	output, err := exec.Command("bash", "-c", `. "$0/hadoop-env.sh"; echo "$OWN $HADOOP_CONF_DIR"`, dir).Output()
	if string(output) != "kept "+dir+"\n" {
		t.Errorf("hadoop-env.sh leaves %q, %v", output, err)
	}
}
