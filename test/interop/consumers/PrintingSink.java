import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.math.BigDecimal;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.Collection;
import java.util.Date;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/**
 * Stands in for a JDBC sink, behind Connect's own converters and transforms. Like one, it takes
 * only structs of primitives and tombstones. It prints them, with each field's type.
 */
public final class PrintingSink extends SinkConnector {
  private Map<String, String> settings;

  @Override
  public void start(Map<String, String> settings) {
    this.settings = settings;
  }

  @Override
  public Class<? extends Task> taskClass() {
    return Printer.class;
  }

  @Override
  public List<Map<String, String>> taskConfigs(int maxTasks) {
    return List.of(settings);
  }

  @Override
  public ConfigDef config() {
    return new ConfigDef();
  }

  @Override
  public void stop() {}

  @Override
  public String version() {
    return "1";
  }

  /** The sink's only task. */
  public static final class Printer extends SinkTask {
    private static final ObjectMapper JSON = new ObjectMapper();
    private String connector;

    @Override
    public void start(Map<String, String> settings) {
      connector = settings.get("name");
    }

    @Override
    public void put(Collection<SinkRecord> records) {
      for (SinkRecord message : records) {
        ObjectNode line = JSON.createObjectNode().put("from", connector);
        if (message.key() instanceof Struct key) {
          describe(key, line.putObject("key"), JSON.createObjectNode());
        } else {
          line.put("key", (String) message.key());
        }
        if (message.value() != null) {
          describe((Struct) message.value(), line.putObject("value"), line.putObject("types"));
        }
        System.out.println(line);
      }
    }

    private static void describe(Struct row, ObjectNode values, ObjectNode types) {
      row.validate();
      for (Field field : row.schema().fields()) {
        Schema schema = field.schema();
        if (!schema.type().isPrimitive()) {
          throw new DataException(field.name() + " is a " + schema.type());
        }
        String type = schema.name() == null ? schema.type().getName() : schema.name();
        types.put(field.name(), type);
        values.putPOJO(field.name(), plain(row.get(field), type));
      }
    }

    private static Object plain(Object value, String type) {
      if (value instanceof Date date) {
        var format =
            switch (type) {
              case "org.apache.kafka.connect.data.Date" -> DateTimeFormatter.ISO_LOCAL_DATE;
              case "org.apache.kafka.connect.data.Time" -> DateTimeFormatter.ISO_LOCAL_TIME;
              default -> DateTimeFormatter.ISO_OFFSET_DATE_TIME;
            };
        return format.format(date.toInstant().atOffset(ZoneOffset.UTC));
      }
      return value instanceof BigDecimal decimal ? decimal.toPlainString() : value;
    }

    @Override
    public void stop() {}

    @Override
    public String version() {
      return "1";
    }
  }
}
