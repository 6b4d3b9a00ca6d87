package shop;

import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Collection;
import java.util.List;
import java.util.TreeSet;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.springframework.amqp.core.ExchangeTypes;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.kafka.core.ConsumerFactory;
import org.springframework.stereotype.Component;

/** Reports each message of one topic as it comes: its body in place of the id, and the names of its headers in place of the key. */
@Component
@RocketMQMessageListener(topic = "${watched}", consumerGroup = "${group}_watch", consumeMode = ConsumeMode.ORDERLY)
class Watchers implements RocketMQListener<MessageExt> {
    private final Reports reports;
    private final ConsumerFactory<String, String> consumers;
    private final String topic;

    Watchers(Reports reports, ConsumerFactory<String, String> consumers, @Value("${watched}") String topic) {
        this.reports = reports;
        this.consumers = consumers;
        this.topic = topic;
    }

    @Override
    public void onMessage(MessageExt message) {
        report("rocketmq", new String(message.getBody(), StandardCharsets.UTF_8), message.getProperties().keySet());
    }

    @RabbitListener(bindings = @QueueBinding(
            value = @Queue("${group}.watch"),
            exchange = @Exchange(name = "${watched}", type = ExchangeTypes.FANOUT)))
    void watchRabbit(Message message) {
        report("amqp", new String(message.getBody(), StandardCharsets.UTF_8), message.getMessageProperties().getHeaders().keySet());
    }

    /** Starts on demand, because Millrace creates the topic. */
    void watchKafka() {
        var consumer = consumers.createConsumer();
        var partitions = List.of(new TopicPartition(topic, 0));
        consumer.assign(partitions);
        consumer.seekToBeginning(partitions);
        new Thread(() -> {
            while (true) {
                for (var record : consumer.poll(Duration.ofMinutes(1))) {
                    report("kafka", record.value(), Arrays.stream(record.headers().toArray()).map(Header::key).toList());
                }
            }
        }).start();
    }

    private void report(String broker, String body, Collection<String> headers) {
        reports.add(broker + " watch", body, String.join(" ", new TreeSet<>(headers)), null, null);
    }
}
