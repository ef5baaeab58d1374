import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.net.URI;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.avro.Conversions;
import org.apache.avro.Schema;
import org.apache.avro.data.TimeConversions;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumReader;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.BinaryDecoder;
import org.apache.avro.io.DecoderFactory;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Prints what is committed to some topics, one record a line, as package readers expects. */
public final class ReadTopics {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final DateTimeFormatter TIMESTAMP =
      DateTimeFormatter.ofPattern("uuuu-MM-dd'T'HH:mm:ss.SSSX").withZone(ZoneOffset.UTC);

  private final String brokers;
  private final String registry;
  private final Map<Integer, GenericDatumReader<GenericRecord>> avroReaders = new HashMap<>();

  private ReadTopics(String brokers, String registry) {
    this.brokers = brokers;
    this.registry = registry;
  }

  /** Takes the brokers, the registry's URL and the topics. */
  public static void main(String[] args) throws IOException {
    try (var out = new PrintStream(new BufferedOutputStream(System.out), false, UTF_8)) {
      new ReadTopics(args[0], args[1]).print(List.of(args).subList(2, args.length), out);
    }
  }

  private void print(List<String> topics, PrintStream out) throws IOException {
    Map<TopicPartition, Long> ends = highWatermarks(topics);
    try (var consumer = consumer("read_committed")) {
      consumer.assign(ends.keySet());
      consumer.seekToBeginning(ends.keySet());
      while (ends.keySet().stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        for (ConsumerRecord<String, byte[]> message : consumer.poll(Duration.ofMillis(100))) {
          out.println(describe(message));
        }
      }
    }
  }

  // A read_committed consumer's own end offsets stop short of a commit whose markers are late.
  private Map<TopicPartition, Long> highWatermarks(List<String> topics) {
    try (var consumer = consumer("read_uncommitted")) {
      return consumer.endOffsets(
          topics.stream()
              .flatMap(topic -> consumer.partitionsFor(topic).stream())
              .map(info -> new TopicPartition(info.topic(), info.partition()))
              .toList());
    }
  }

  private KafkaConsumer<String, byte[]> consumer(String isolation) {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", brokers,
            "isolation.level", isolation,
            "allow.auto.create.topics", false);
    return new KafkaConsumer<>(settings, new StringDeserializer(), new ByteArrayDeserializer());
  }

  private ObjectNode describe(ConsumerRecord<String, byte[]> message) throws IOException {
    ObjectNode line = JSON.createObjectNode();
    line.put("topic", message.topic()).put("timestamp", message.timestamp());
    line.put("key", message.key());
    ObjectNode headers = line.putObject("headers");
    for (Header header : message.headers()) {
      headers.put(header.key(), new String(header.value(), UTF_8));
    }
    byte[] value = message.value();
    if (value != null) {
      boolean avro = value[0] == 0;
      line.put("avro", avro).put("value", avro ? avroAsJson(value) : new String(value, UTF_8));
    }
    return line;
  }

  private String avroAsJson(byte[] framed) throws IOException {
    int id = ByteBuffer.wrap(framed).getInt(1);
    if (!avroReaders.containsKey(id)) {
      avroReaders.put(id, avroReader(id));
    }
    BinaryDecoder body = DecoderFactory.get().binaryDecoder(framed, 5, framed.length - 5, null);
    GenericRecord row = avroReaders.get(id).read(null, body);
    if (!body.isEnd()) {
      throw new IOException("bytes follow the Avro record " + row);
    }
    ObjectNode fields = JSON.createObjectNode();
    for (Schema.Field field : row.getSchema().getFields()) {
      fields.putPOJO(field.name(), plain(row.get(field.pos())));
    }
    return JSON.writeValueAsString(fields);
  }

  private GenericDatumReader<GenericRecord> avroReader(int id) throws IOException {
    try (var reply = URI.create(registry + "/schemas/ids/" + id).toURL().openStream()) {
      var model = new GenericData();
      model.addLogicalTypeConversion(new Conversions.DecimalConversion());
      model.addLogicalTypeConversion(new TimeConversions.DateConversion());
      model.addLogicalTypeConversion(new TimeConversions.TimestampMillisConversion());
      Schema schema = new Schema.Parser().parse(JSON.readTree(reply).get("schema").asText());
      return new GenericDatumReader<>(schema, schema, model);
    }
  }

  private static Object plain(Object value) {
    if (value instanceof GenericRecord reference) {
      return plain(reference.get("value"));
    }
    if (value instanceof Instant instant) {
      return TIMESTAMP.format(instant);
    }
    return value instanceof CharSequence || value instanceof LocalDate ? value.toString() : value;
  }
}
