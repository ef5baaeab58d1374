import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.UncheckedIOException;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;

/** Keeps the default topic of incidents as a Kafka Streams table, and prints each change to it. */
public final class IncidentTable {
  private static final ObjectMapper JSON = new ObjectMapper();

  private IncidentTable() {}

  /** Takes the brokers. */
  public static void main(String[] args) {
    var builder = new StreamsBuilder();
    KTable<String, JsonNode> incidents =
        builder
            .table(
                "servicenow.incident",
                Consumed.with(Serdes.String(), Serdes.String()),
                Materialized.as("incidents"))
            .mapValues(IncidentTable::parse);
    incidents.toStream().foreach(IncidentTable::print);

    var settings = new Properties();
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "incident-table");
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, args[0]);
    settings.put(StreamsConfig.consumerPrefix("isolation.level"), "read_committed");
    // Without a cache, every version of a row is passed on at once.
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
    var streams = new KafkaStreams(builder.build(), settings);
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }

  // A delete is a tombstone, so this only ever gets whole rows.
  private static JsonNode parse(String value) {
    try {
      return JSON.readTree(value);
    } catch (JsonProcessingException e) {
      throw new UncheckedIOException(e);
    }
  }

  // The row is null once it is deleted.
  private static void print(String id, JsonNode row) {
    System.out.println(JSON.createObjectNode().put("key", id).set("value", row).toString());
  }
}
