package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.ConsumeMode;
import org.apache.rocketmq.spring.annotation.RocketMQMessageListener;
import org.apache.rocketmq.spring.core.RocketMQListener;
import org.springframework.stereotype.Component;

class RocketListeners {
    @Component
    @RocketMQMessageListener(topic = "${paid}", consumerGroup = "${group}_shipping", consumeMode = ConsumeMode.ORDERLY)
    record Shipping(ObjectMapper json, Reports reports) implements RocketMQListener<MessageExt> {
        @Override
        public void onMessage(MessageExt message) {
            try {
                var order = json.readValue(message.getBody(), Order.class);
                reports.add("rocketmq shipping", message.getMsgId(), message.getKeys(), message.getTags(), order);
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
        }
    }

    /** Lets the starter decode the payload, and the broker select by tag. */
    @Component
    @RocketMQMessageListener(topic = "${paid}", consumerGroup = "${group}_cards", selectorExpression = "CARD", consumeMode = ConsumeMode.ORDERLY)
    record Cards(Reports reports) implements RocketMQListener<Order> {
        @Override
        public void onMessage(Order order) {
            reports.add("rocketmq cards", null, null, null, order);
        }
    }
}
