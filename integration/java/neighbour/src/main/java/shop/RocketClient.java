package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.compression.CompressionType;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageConst;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;

/** Sends with RocketMQ's own client, and not through Spring's template. */
@Component
class RocketClient {
    private final DefaultMQProducer producer;
    private final ObjectMapper json;
    private final String topic;

    RocketClient(RocketMQTemplate rocket, ObjectMapper json, @Value("${placed}") String topic) {
        this.producer = rocket.getProducer();
        this.json = json;
        this.topic = topic;
    }

    private Message messageOf(Order order) throws Exception {
        return new Message(topic, "WEB", order.account(), json.writeValueAsBytes(order));
    }

    void sendBatch(List<Order> orders) throws Exception {
        var batch = new ArrayList<Message>();
        for (var order : orders) {
            batch.add(messageOf(order));
        }
        producer.send(batch);
    }

    void sendInOneObject(List<Order> orders) throws Exception {
        var message = messageOf(orders.get(0));
        for (var order : orders) {
            message.setBody(json.writeValueAsBytes(order));
            producer.send(message);
        }
    }

    /** KEYS is only for searching here, and differs for each step. */
    void sendWithShardingKey(Order order) throws Exception {
        var message = messageOf(order);
        message.setKeys(order.id());
        message.putUserProperty(MessageConst.PROPERTY_SHARDING_KEY, order.account());
        producer.send(message, new SelectMessageQueueByHash(), order.account());
    }

    /** The order's id names the compression. */
    void sendCompressed(Order order) throws Exception {
        producer.setCompressType(CompressionType.of(order.id()));
        producer.send(new Message(topic, json.writeValueAsBytes(order)));
        producer.setCompressType(CompressionType.ZLIB);
    }

    void forward(Message message, String... ids) {
        message.setTopic(topic);
        message.setKeys("forwarded");
        try {
            for (var id : ids) {
                message.setBody(json.writeValueAsBytes(new Order(id, "forwarded", 1, Instant.EPOCH)));
                producer.send(message, new SelectMessageQueueByHash(), "forwarded");
            }
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    void sendInTransaction(Order order) throws Exception {
        var message = messageOf(order);
        message.putUserProperty("order", order.id());
        producer.sendMessageInTransaction(message, order);
    }
}
