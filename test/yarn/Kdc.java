import java.io.File;
import java.util.Properties;
import org.apache.hadoop.minikdc.MiniKdc;

/** Runs a MiniKdc on loopback. Arguments: the port, the keytab to write, and its principal. */
public class Kdc {
  public static void main(String[] args) throws Exception {
    Properties conf = MiniKdc.createConf();
    conf.setProperty(MiniKdc.KDC_BIND_ADDRESS, "127.0.0.1");
    conf.setProperty(MiniKdc.KDC_PORT, args[0]);
    MiniKdc kdc = new MiniKdc(conf, new File("kdc").getAbsoluteFile());
    kdc.start();
    kdc.createPrincipal(new File(args[1]), args[2]);
    System.out.println("the keytab is written");
    Thread.currentThread().join();
  }
}
