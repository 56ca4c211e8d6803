package exec

import (
	"log/slog"
	"os"
	"slices"
	"testing"

	"github.com/rmproxy/rmproxy/test/suite"
)

func TestWorkersGetAllFilesButTheArchive(t *testing.T) {
	t.Chdir(t.TempDir())
	const own, ours = "YarnLocalResourceDescriptor{key=my-rmproxy.tgz, path=/a}", "YarnLocalResourceDescriptor{key=rmproxy.tgz, path=/b}"
	t.Setenv("_CLIENT_SHIP_FILES", own+";"+ours+";{'resourceKey':'rmproxy.tgz','path':'/b'};"+own)
	for _, uri := range []string{`hdfs\://nn/rmproxy.tgz`, `hdfs\://nn/v2.tgz\#rmproxy.tgz`} {
		suite.WriteFile(t, "cache", "spark.yarn.cache.sizes=1,2,3\nspark.yarn.cache.confArchive=a,b,c\n"+
			`spark.yarn.cache.filenames=/rmproxy.tgz\#other,`+uri+",/job.jar\n")
		args, variables := unship("rmproxy.tgz", []string{"java", "--dist-cache-conf", "cache"}, slog.New(slog.DiscardHandler))
		const want = "spark.yarn.cache.sizes=1,3\nspark.yarn.cache.confArchive=a,b,c\n" + `spark.yarn.cache.filenames=/rmproxy.tgz\#other,/job.jar` + "\n"
		if got, err := os.ReadFile(args[2]); string(got) != want {
			t.Errorf("%s: Spark's master reads %q, %v", uri, got, err)
		}
		if !slices.Equal(variables, []string{"_CLIENT_SHIP_FILES=" + own + ";" + own}) {
			t.Errorf("Flink's master gets %q", variables)
		}
	}
}
