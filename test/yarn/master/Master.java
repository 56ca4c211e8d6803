import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.protocolrecords.AllocateResponse;
import org.apache.hadoop.yarn.api.records.*;
import org.apache.hadoop.yarn.api.resource.PlacementConstraints;
import org.apache.hadoop.yarn.client.api.AMRMClient;
import org.apache.hadoop.yarn.client.api.AMRMClient.ContainerRequest;
import org.apache.hadoop.yarn.client.api.NMClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.exceptions.YarnException;

/**
 * An application master that keeps a number of workers running, and replaces each at once.
 * It obeys the lines of DIR/commands and appends what it sees to DIR/events.
 * Arguments: DIR, and the key of each scheduler address.
 */
public class Master {
  static final Priority PRIORITY = Priority.newInstance(3);
  static final long HEARTBEAT_MS = 500;

  /** The workers of one size. */
  static class Pool {
    int wanted;
    final Deque<ContainerRequest> asked = new ArrayDeque<>();
    final Set<ContainerId> live = new HashSet<>();
  }

  final int attempt = ContainerId.fromString(System.getenv("CONTAINER_ID")).getApplicationAttemptId().getAttemptId();
  final AMRMClient<ContainerRequest> rm = AMRMClient.createAMRMClient();
  final NMClient nm = NMClient.createNMClient();
  final Map<Long, Pool> pools = new TreeMap<>();
  final Path dir;
  final PrintStream events;

  int obeyed;
  long requestId;
  boolean forgetful, neverReplaces, replacesSpread, silent;
  final Set<ContainerId> spread = new HashSet<>();
  Map<String, LocalResource> resources = Map.of();

  Master(Path dir) throws Exception {
    this.dir = dir;
    events = new PrintStream(new FileOutputStream(dir.resolve("events").toFile(), true), true);
  }

  public static void main(String[] args) {
    try {
      Configuration conf = new YarnConfiguration();
      for (int i = 1; i < args.length; i++) {
        conf.set(args[i], Objects.requireNonNull(System.getenv("RMPROXY_YARN_SCHEDULER_" + i)));
      }
      // A short silence is then enough to get a new connection.
      conf.setInt("ipc.client.connection.maxidletime", 2000);
      new Master(Path.of(args[0])).run(conf);
    } catch (Throwable e) {
      e.printStackTrace();
      System.exit(1);
    }
  }

  void run(Configuration conf) throws Exception {
    rm.init(conf);
    rm.start();
    nm.init(conf);
    nm.start();
    rm.registerApplicationMaster("", 0, "");
    tell("registered", "");
    for (;; Thread.sleep(HEARTBEAT_MS)) {
      String text = Files.readString(dir.resolve("commands"));
      List<String> commands = text.substring(0, text.lastIndexOf('\n') + 1).lines().toList();
      while (obeyed < commands.size()) {
        obey(commands.get(obeyed++).split(" "));
        tell("obeyed", "");
      }
      if (!silent) {
        heartbeat();
      }
    }
  }

  void obey(String[] words) throws Exception {
    switch (words[0]) {
      case "want" -> pools.computeIfAbsent(Long.valueOf(words[2]), size -> new Pool()).wanted = Integer.parseInt(words[1]);
      case "spread" -> spread(words[1], Integer.parseInt(words[2]));
      case "request-id" -> requestId = Long.parseLong(words[1]);
      case "forgetful" -> forgetful = true;
      case "never-replace" -> neverReplaces = true;
      case "localize" -> resources = Map.of("payload", LocalResource.newInstance(URL.fromURI(dir.resolve("payload").toUri()),
          LocalResourceType.FILE, LocalResourceVisibility.APPLICATION, 0, Long.parseLong(words[1])));
      case "fetch" -> resources = Map.of("payload", LocalResource.newInstance(URL.fromURI(java.net.URI.create(words[1])),
          LocalResourceType.FILE, LocalResourceVisibility.APPLICATION, -1, 0));
      case "replace-spread" -> replacesSpread = true;
      case "blacklist" -> rm.updateBlacklist(List.of(words[1]), null);
      case "silent" -> silent = Boolean.parseBoolean(words[1]);
      case "finish" -> {
        rm.unregisterApplicationMaster(FinalApplicationStatus.SUCCEEDED, "", "");
        System.exit(0);
      }
      default -> throw new IllegalArgumentException("no such command: " + words[0]);
    }
  }

  /** Sends a scheduling request for workers that each have a node to themselves. */
  void spread(String tag, int count) {
    rm.addSchedulingRequests(List.of(SchedulingRequest.newBuilder()
        .priority(PRIORITY)
        .allocationRequestId(requestId)
        .executionType(ExecutionTypeRequest.newInstance())
        .allocationTags(Set.of(tag))
        .placementConstraintExpression(PlacementConstraints
            .targetNotIn(PlacementConstraints.NODE, PlacementConstraints.PlacementTargets.allocationTag(tag)).build())
        .resourceSizing(ResourceSizing.newInstance(count, Resource.newInstance(128, 1)))
        .build()));
  }

  void heartbeat() throws Exception {
    pools.forEach((size, pool) -> {
      while (pool.live.size() + pool.asked.size() < pool.wanted) {
        pool.asked.add(new ContainerRequest(Resource.newInstance(size, 1), null, null, PRIORITY, requestId));
        rm.addContainerRequest(pool.asked.getLast());
      }
    });
    AllocateResponse response = rm.allocate(0);
    if (response.getAMRMToken() != null) {
      tell("token", "");
    }
    for (Container container : response.getAllocatedContainers()) {
      take(container);
    }
    int lost = 0;
    for (ContainerStatus status : response.getCompletedContainersStatuses()) {
      tell("completed", String.format(",\"container\":\"%s\",\"exit\":%d,\"leaks\":%b",
          status.getContainerId(), status.getExitStatus(), status.getDiagnostics().contains("DB_PASSWORD")));
      if (spread.remove(status.getContainerId()) && replacesSpread) {
        lost++;
      }
      for (Pool pool : pools.values()) {
        if (pool.live.remove(status.getContainerId()) && neverReplaces) {
          pool.wanted--;
        }
      }
    }
    if (lost > 0) {
      spread("worker", lost);
    }
  }

  void take(Container container) throws Exception {
    long size = container.getResource().getMemorySize();
    String details = String.format(",\"container\":\"%s\",\"host\":\"%s\",\"memory\":%d,\"priority\":%d,\"request\":%d",
        container.getId(), container.getNodeId().getHost(), size,
        container.getPriority().getPriority(), container.getAllocationRequestId());
    tell("granted", details);

    Pool pool = pools.getOrDefault(size, new Pool());
    if (container.getAllocationTags().isEmpty()) {
      ContainerRequest request = pool.asked.poll();
      if (request == null) {
        rm.releaseAssignedContainer(container.getId());
        tell("surplus", details);
        return;
      }
      if (!forgetful) {
        rm.removeContainerRequest(request);
      }
    } else {
      spread.add(container.getId());
    }

    // A NodeManager refuses the start call if it names an auxiliary service that is not there.
    Map<String, ByteBuffer> services =
        Files.exists(dir.resolve("refuse")) ? Map.of("absent", ByteBuffer.allocate(0)) : Map.of();
    try {
      nm.startContainer(container, ContainerLaunchContext.newInstance(
          resources, Map.of("DB_PASSWORD", "only-in-the-environment"),
          List.of("sh " + dir.resolve("worker.sh") + " 2><LOG_DIR>/stderr"), services, null, null));
      pool.live.add(container.getId());
    } catch (YarnException e) {
      rm.releaseAssignedContainer(container.getId());
      tell("refused", details);
    }
  }

  void tell(String kind, String details) {
    events.print("{\"kind\":\"" + kind + "\",\"attempt\":" + attempt + details + "}\n");
  }
}
