// SPDX-License-Identifier: Apache-2.0

import module java.base;

import com.google.protobuf.InvalidProtocolBufferException;
import masthead.v1.Header;
import masthead.v1.Position;
import masthead.v1.TrackEvent;
import masthead.v1.TrackEventKind;
import masthead.v1.TrackUpdate;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** Prints the tracks topic from its start. Arguments: BROKER TOPIC [--until-end]. */
public final class TrackConsumer {
  /** By run id. A duplicate after a crash has a sequence number no higher than this. */
  private final Map<String, Long> lastSequence = new HashMap<>();
  /** By stream. After this time, the absence of tracks does not mean that the water is empty. */
  private final Map<String, Instant> validUntil = new HashMap<>();

  private boolean hasRunEnded;

  static void main(String[] arguments) {
    if (arguments.length < 2) {
      System.err.println("usage: TrackConsumer BROKER TOPIC [--until-end]");
      System.exit(2);
    }
    System.setProperty("org.slf4j.simpleLogger.defaultLogLevel", "warn");
    new TrackConsumer().consumeTopic(arguments[0], arguments[1], List.of(arguments).contains("--until-end"));
  }

  private void consumeTopic(String broker, String topic, boolean untilEnd) {
    Map<String, Object> settings = Map.of("bootstrap.servers", broker, "allow.auto.create.topics", false);
    var deserializer = new ByteArrayDeserializer();
    try (var consumer = new KafkaConsumer<>(settings, deserializer, deserializer)) {
      var partitions =
          consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
      consumer.assign(partitions);
      consumer.seekToBeginning(partitions);
      while (!(untilEnd && hasRunEnded)) {
        consumer.poll(Duration.ofSeconds(1)).forEach(this::parseRecord);
        // valid_until has expired on every old record, so it is checked only when the lag is 0.
        if (partitions.stream().allMatch(partition -> consumer.currentLag(partition).orElse(0) == 0)) {
          reportExpiredStreams();
        }
      }
    }
  }

  private void parseRecord(ConsumerRecord<byte[], byte[]> record) {
    try {
      applyUpdate(TrackUpdate.parseFrom(record.value()));
    } catch (InvalidProtocolBufferException _) {
      System.err.println("offset " + record.offset() + " is not a TrackUpdate");
    }
  }

  private void applyUpdate(TrackUpdate update) {
    Header header = update.getHeader();
    if (header.getSequence() <= lastSequence.getOrDefault(header.getRunId(), -1L)) {
      return;
    }
    lastSequence.put(header.getRunId(), header.getSequence());
    var until = update.getValidUntil();
    validUntil.put(header.getStream(), Instant.ofEpochSecond(until.getSeconds(), until.getNanos()));

    String source = header.getStream() + (header.getReplay() ? " (replay)" : "");
    if (update.hasGap()) {
      printLine("%s not analysed from %.1f s: %s", source, update.getGap().getStartS(), update.getGap().getDetail());
    }
    for (TrackEvent event : update.getEventsList()) {
      if (event.getKind() != TrackEventKind.TRACK_EVENT_KIND_UPDATE) {
        String kind = event.getKind().name().replace("TRACK_EVENT_KIND_", "");
        printLine("%s %.1f s %s %s %s%s",
            source, header.getTimeS(), kind, event.getTrackId(), event.getLabel(), formatPosition(event));
      }
    }
    if (update.hasEnd()) {
      printLine("%s ended after %d frames", source, update.getFramesAnalysed());
      validUntil.remove(header.getStream());
      hasRunEnded = true;
    }
  }

  private void reportExpiredStreams() {
    for (String stream : List.copyOf(validUntil.keySet())) {
      if (validUntil.get(stream).isBefore(Instant.now())) {
        printLine("%s NOT LOOKING", stream);
        validUntil.remove(stream);
      }
    }
  }

  private static String formatPosition(TrackEvent event) {
    if (!event.hasPosition()) {
      return "";
    }
    Position position = event.getPosition();
    return String.format(
        Locale.ROOT, " within %.0f m of %.6f, %.6f",
        position.getErrorRadiusM(), position.getLatitude(), position.getLongitude());
  }

  private static void printLine(String format, Object... values) {
    IO.println(String.format(Locale.ROOT, format, values));
  }
}
