import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;

/** Runs files of Flink SQL side by side, and prints the changelog of each one's last query. */
public final class RunSql {
  private static final Map<String, String> SETTINGS =
      Map.of(
          "parallelism.default", "1",
          "rest.bind-address", "127.0.0.1",
          // A busy machine must not look like a lost task manager.
          "heartbeat.timeout", "10 min",
          "pekko.ask.timeout", "5 min");

  private RunSql() {}

  /** Takes the files. It ends only if a job fails. */
  public static void main(String[] args) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, error) -> {
          error.printStackTrace();
          Runtime.getRuntime().halt(1);
        });
    for (String name : args) {
      var file = Path.of(name);
      TableResult query = run(Files.readString(file));
      new Thread(() -> query.collect().forEachRemaining(row -> print(file, row))).start();
    }
  }

  private static TableResult run(String script) {
    var flink = TableEnvironment.create(Configuration.fromMap(SETTINGS));
    TableResult last = null;
    for (String statement : script.strip().split(";\\R")) {
      last = flink.executeSql(statement);
    }
    return last;
  }

  private static void print(Path file, Row row) {
    var line = new ObjectMapper().createObjectNode();
    line.put("from", file.getFileName().toString()).put("kind", row.getKind().shortString());
    var value = line.putObject("value");
    for (String name : row.getFieldNames(true)) {
      value.put(name, String.valueOf(row.getField(name)));
    }
    System.out.println(line);
  }
}
