import com.linecorp.armeria.server.Server;
import com.linecorp.armeria.server.ServerPort;
import io.unitycatalog.server.UnityCatalogServer;
import io.unitycatalog.server.security.SecurityContext;
import java.lang.reflect.Field;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Runs Unity Catalog's server on a free port of loopback, for which it has no option of its own.
 */
public class LoopbackCatalog {
  public static void main(String[] arguments) throws Exception {
    UnityCatalogServer catalog = UnityCatalogServer.builder().port(0).build();
    Server server = (Server) field(UnityCatalogServer.class, "server").get(catalog);
    for (ServerPort port : server.config().ports()) {
      field(ServerPort.class, "localAddress").set(port, new InetSocketAddress("127.0.0.1", 0));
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
