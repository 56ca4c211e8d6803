import com.sun.net.httpserver.HttpServer;
import java.io.File;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Set;
import org.apache.commons.lang3.reflect.FieldUtils;
import org.apache.commons.lang3.reflect.MethodUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Options.Rename;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.apache.hadoop.yarn.server.resourcemanager.AdminService;
import org.apache.hadoop.yarn.webapp.WebApp;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/**
 * Runs a MiniYARNCluster with the configuration on the class path.
 * Arguments: the control address, the number of ResourceManagers, and a host for each NodeManager.
 */
public class Cluster {
  static final Path HOMES = new Path("/user"), HIDDEN = new Path("/hidden");

  static MiniDFSCluster hdfs;
  static MiniDFSCluster.DataNodeProperties stoppedDataNode;

  public static void main(String[] args) {
    ProcessHandle parent = ProcessHandle.current().parent().orElseThrow();
    Thread watch = new Thread(() -> {
      while (parent.equals(ProcessHandle.current().parent().orElse(null))) {
        try {
          Thread.sleep(500);
        } catch (InterruptedException e) {
          break;
        }
      }
      halt(1);
    });
    watch.start();
    try {
      serve(NetUtils.createSocketAddr(args[0]), start(args));
    } catch (Throwable e) {
      e.printStackTrace();
      halt(1);
    }
  }

  static MiniYARNCluster start(String[] args) throws Exception {
    Configuration conf = new YarnConfiguration();
    // The master of a YARN service keeps its registry there.
    File data = new File("zookeeper");
    ServerCnxnFactory.createFactory(NetUtils.createSocketAddr(conf.get("hadoop.registry.zk.quorum")), 100)
        .startup(new ZooKeeperServer(data, data, 2000));

    var files = FileSystem.getDefaultUri(conf);
    if (files.getScheme().equals("hdfs")) {
      hdfs = new MiniDFSCluster.Builder(new HdfsConfiguration()).nameNodePort(files.getPort()).build();
    }

    int nodes = args.length - 2;
    MiniYARNCluster cluster = new MiniYARNCluster("yarn", Integer.parseInt(args[1]), nodes, 1, 1);
    cluster.init(conf);
    // init has put every node on localhost, but a blacklist names hosts.
    for (int i = 0; i < nodes; i++) {
      Configuration node = cluster.getNodeManager(i).getConfig();
      String host = args[2 + i];
      node.set(YarnConfiguration.NM_BIND_HOST, host);
      node.set(YarnConfiguration.NM_ADDRESS, host + ":0");
      node.set(YarnConfiguration.NM_WEBAPP_ADDRESS, host + ":0");
    }
    cluster.start();
    for (int i = 0; i < cluster.getNumOfResourceManager(); i++) {
      restoreRoutes((WebApp) FieldUtils.readField(cluster.getResourceManager(i), "webApp", true));
    }
    if (conf.getBoolean(YarnConfiguration.NODE_LABELS_ENABLED, false)) {
      label(cluster, "closed");
    }
    return cluster;
  }

  /** Keeps the second node for containers that ask for this label. */
  static void label(MiniYARNCluster cluster, String name) throws Exception {
    var labels = cluster.getResourceManager().getRMContext().getNodeLabelManager();
    labels.addToCluserNodeLabelsWithDefaultExclusivity(Set.of("closed", "workers"));
    labels.replaceLabelsOnNode(Map.of(cluster.getNodeManager(1).getNMContext().getNodeId(), Set.of(name)));
  }

  static void outage(String what, boolean begins) throws Exception {
    switch (what + (begins ? " go" : " return")) {
      case "files go" -> hdfs.getFileSystem().rename(HOMES, HIDDEN, Rename.NONE);
      case "files return" -> hdfs.getFileSystem().rename(HIDDEN, HOMES, Rename.NONE);
      case "namenode go" -> hdfs.shutdownNameNode(0);
      case "namenode return" -> hdfs.restartNameNode(0, false);
      case "datanode go" -> stoppedDataNode = hdfs.stopDataNode(0);
      case "datanode return" -> hdfs.restartDataNode(stoppedDataNode, true);
      default -> throw new IllegalArgumentException("no such outage: " + what);
    }
  }

  /** Guice keeps its routes in a static field, so all web servers in a JVM get those of the last. */
  static void restoreRoutes(WebApp app) throws Exception {
    Object own = FieldUtils.readField(FieldUtils.readField(app, "guiceFilter", true), "injectedPipeline", true);
    Object filter = app.httpServer().getWebAppContext().getServletHandler().getFilter("guice").getFilter();
    FieldUtils.writeField(filter, "injectedPipeline", own, true);
  }

  static void serve(InetSocketAddress address, MiniYARNCluster cluster) throws Exception {
    HttpServer server = HttpServer.create(address, 0);
    server.createContext("/", exchange -> {
      int status = 200;
      String answer = "done";
      try {
        obey(cluster, exchange.getRequestURI().getPath().substring(1).split("/"));
      } catch (Exception e) {
        status = 500;
        answer = e.toString();
      }
      byte[] body = answer.getBytes(StandardCharsets.UTF_8);
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
      exchange.close();
    });
    server.start();
  }

  static void obey(MiniYARNCluster cluster, String[] command) throws Exception {
    StateChangeRequestInfo byUser = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);
    switch (command[0]) {
      case "ready" -> { }
      case "standby" -> admin(cluster, command[1]).transitionToStandby(byUser);
      case "active" -> {
        // Queue metrics are static too: without this it would add to those of the other.
        MethodUtils.invokeMethod(cluster.getResourceManager(Integer.parseInt(command[1])), true, "reinitialize", true);
        admin(cluster, command[1]).transitionToActive(byUser);
      }
      case "break", "mend" -> outage(command[1], command[0].equals("break"));
      case "label" -> label(cluster, command[1]);
      case "halt" -> halt(0);
      default -> throw new IllegalArgumentException("no such command: " + command[0]);
    }
  }

  static AdminService admin(MiniYARNCluster cluster, String index) {
    return cluster.getResourceManager(Integer.parseInt(index)).getRMContext().getRMAdminService();
  }

  /** Containers have sessions of their own, so they would outlive this process. */
  static void halt(int code) {
    // More than one round, since the NodeManagers may be starting others.
    for (int round = 0; round < 20; round++) {
      var children = ProcessHandle.current().descendants().toList();
      if (children.isEmpty()) {
        break;
      }
      children.forEach(ProcessHandle::destroyForcibly);
    }
    Runtime.getRuntime().halt(code);
  }
}
