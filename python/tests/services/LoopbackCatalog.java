import com.linecorp.armeria.server.Server;
import com.linecorp.armeria.server.ServerPort;
import io.unitycatalog.server.UnityCatalogServer;
import io.unitycatalog.server.security.SecurityContext;
import java.lang.reflect.Field;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Runs Unity Catalog's server on a free port of loopback, for which it has no option of its own.
 */
public class LoopbackCatalog {
  public static void main(String[] arguments) throws Exception {
    InetSocketAddress address;
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      address = (InetSocketAddress) free.getLocalSocketAddress();
    }
    UnityCatalogServer catalog = UnityCatalogServer.builder().port(address.getPort()).build();
    Server server = (Server) field(UnityCatalogServer.class, "server").get(catalog);
    for (ServerPort port : server.config().ports()) {
      field(ServerPort.class, "localAddress").set(port, address);
    }
    catalog.start();
    Object security = field(UnityCatalogServer.class, "securityContext").get(catalog);
    Files.writeString(Path.of("admin-token"), ((SecurityContext) security).createServiceToken());
    System.out.println("listens on http:/" + server.activePort().localAddress());
    // The input ends with the test's process.
    System.in.read();
    System.exit(0);
  }

  private static Field field(Class<?> type, String name) throws NoSuchFieldException {
    Field field = type.getDeclaredField(name);
    field.setAccessible(true);
    return field;
  }
}
