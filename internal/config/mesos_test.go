package config

import (
	"strings"
	"testing"
)

func TestMesosAloneServesNoKubernetes(t *testing.T) {
	c, err := Parse("f.toml", []byte("[mesos]\nmasters = [\"http://m1:5050\", \"https://m2/\"]\n"))
	if err != nil {
		t.Fatal(err)
	}
	if c.ServesKubernetes() || len(c.Mesos.Masters) != 2 || c.Mesos.Listen != "127.0.0.1:7474" || c.Private().Mesos.Listen != freePort {
		t.Errorf("Kubernetes is served: %v; %+v; in private %+v", c.ServesKubernetes(), c.Mesos, c.Private().Mesos)
	}
}

func TestMesosMistakes(t *testing.T) {
	for text, want := range map[string]string{
		`mesos.masters = ["zk://a:2181/mesos"]`:                          `such as "http://master1:5050"`,
		`mesos.masters = ["http://m1:5050/api/v1/scheduler"]`:            "without a path",
		`mesos = { masters = ["http://m1"], listen = "127.0.0.1:7471" }`: "port 7471 is taken by admin.listen",
	} {
		if _, err := Parse("f.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", text, err, want)
		}
	}
}
