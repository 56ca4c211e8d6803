import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Runs N jobs of one task. Each begins when the executor of the one before has gone. */
public final class SparkBursts {
    public static void main(String[] args) throws Exception {
        try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
            long began = System.currentTimeMillis();
            int sum = 0;
            for (int job = 1; job <= Integer.parseInt(args[0]); job++) {
                sum += spark.parallelize(List.of(job), 1).map(n -> n * n).reduce(Integer::sum);
                // The driver is in this list too.
                while (spark.sc().statusTracker().getExecutorInfos().length > 1) {
                    Thread.sleep(50);
                }
            }
            System.out.println("sum=" + sum + " millis=" + (System.currentTimeMillis() - began));
        }
    }
}
