import org.apache.hadoop.util.GenericOptionsParser;
import org.apache.tez.client.TezClient;
import org.apache.tez.dag.api.DAG;
import org.apache.tez.dag.api.ProcessorDescriptor;
import org.apache.tez.dag.api.TezConfiguration;
import org.apache.tez.dag.api.Vertex;
import org.apache.tez.runtime.library.processor.SleepProcessor;

/** Runs queries of short tasks in one session. Arguments: Hadoop's generic options, the queries, and the tasks of each. */
public final class TezSleep {
    public static void main(String[] all) throws Exception {
        TezConfiguration conf = new TezConfiguration();
        String[] args = new GenericOptionsParser(conf, all).getRemainingArgs();
        ProcessorDescriptor sleep = ProcessorDescriptor.create(SleepProcessor.class.getName())
                .setUserPayload(new SleepProcessor.SleepProcessorConfig(100).toUserPayload());
        TezClient tez = TezClient.create("sleep", conf, true);
        tez.start();
        try {
            tez.waitTillReady();
            long began = System.currentTimeMillis();
            for (int query = 0; query < Integer.parseInt(args[0]); query++) {
                DAG dag = DAG.create("query" + query).addVertex(Vertex.create("sleep", sleep, Integer.parseInt(args[1])));
                System.out.println("state=" + tez.submitDAG(dag).waitForCompletion().getState());
            }
            System.out.println("millis=" + (System.currentTimeMillis() - began));
        } finally {
            tez.stop();
        }
    }
}
