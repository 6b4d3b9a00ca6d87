package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import java.util.UUID;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.core.ProducerFactory;
import org.springframework.kafka.support.KafkaHeaders;
import org.springframework.kafka.support.KafkaNull;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.stereotype.Component;

@Component
record KafkaSender(
        ProducerFactory<String, String> producers,
        ObjectMapper json,
        @Value("${placed}") String topic,
        @Value("${paid}") String source,
        @Value("${group}") String group,
        @Value("${spring.kafka.bootstrap-servers}") String brokers) {

    /** The order's id names the compression. */
    void sendCompressed(Order order) throws Exception {
        send(order.id(), order, MessageBuilder.withPayload(json.writeValueAsString(order)));
    }

    void sendTombstone(Order order) throws Exception {
        send("none", order, MessageBuilder.withPayload(KafkaNull.INSTANCE));
    }

    /** Spring writes a header that is no String as JSON, so this id is in quotes. */
    void sendCloudEvent(Order order) throws Exception {
        send("none", order, MessageBuilder.withPayload(json.writeValueAsString(order))
                .setHeader("ce_id", UUID.fromString(order.id()))
                .setHeader("ce_source", "/till"));
    }

    private void send(String compression, Order order, MessageBuilder<?> message) throws Exception {
        var kafka = new KafkaTemplate<>(producers, Map.of("compression.type", compression));
        kafka.send(message.setHeader(KafkaHeaders.TOPIC, topic).setHeader(KafkaHeaders.KEY, order.account()).build()).get();
        kafka.destroy();
    }

    /** Derives three records from each that Millrace sends: two that are the same, and one with another key. */
    void startStream(Order fee) throws Exception {
        var feeText = json.writeValueAsString(fee);
        var builder = new StreamsBuilder();
        builder.stream(source, Consumed.with(Serdes.String(), Serdes.String()))
                .flatMap((key, value) -> List.of(KeyValue.pair("fees", feeText), KeyValue.pair("fees", feeText), KeyValue.pair("fees", value)))
                .to(topic, Produced.with(Serdes.String(), Serdes.String()));
        var settings = new Properties();
        settings.putAll(Map.of("application.id", group, "bootstrap.servers", brokers));
        new KafkaStreams(builder.build(), settings).start();
    }
}
