package shop;

import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.spring.core.RocketMQTemplate;
import org.apache.rocketmq.spring.support.RocketMQHeaders;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.messaging.support.MessageBuilder;
import org.springframework.stereotype.Component;

@Component
class RocketSender {
    private final RocketMQTemplate rocket;
    private final String topic;

    RocketSender(RocketMQTemplate rocket, @Value("${placed}") String topic) {
        this.rocket = rocket;
        this.topic = topic;
    }

    void send(Order order) {
        var message = MessageBuilder.withPayload(order).setHeader(RocketMQHeaders.KEYS, order.account()).build();
        check(rocket.syncSendOrderly(topic + ":WEB", message, order.account()));
    }

    void sendPlain(Order order) {
        check(rocket.syncSend(topic, order));
    }

    void sendBatch(List<Order> orders) {
        check(rocket.syncSend(topic, orders.stream().map(order -> MessageBuilder.withPayload(order).build()).toList()));
    }

    void sendInTransaction(Order order) {
        var message = MessageBuilder.withPayload(order).setHeader("order", order.id()).build();
        check(rocket.sendMessageInTransaction(topic + ":WEB", message, order));
    }

    private static void check(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) {
            throw new IllegalStateException("the broker answered " + result.getSendStatus());
        }
    }
}
