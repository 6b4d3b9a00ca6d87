package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.io.UncheckedIOException;
import org.apache.rocketmq.common.message.MessageConst;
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

    /** Reports the sharding key. For the tag SPLIT it also forwards the message object twice, each time with another body. */
    @Component
    @RocketMQMessageListener(topic = "${paid}", consumerGroup = "${group}_relay", consumeMode = ConsumeMode.ORDERLY)
    record Relay(RocketClient client, Reports reports) implements RocketMQListener<MessageExt> {
        @Override
        public void onMessage(MessageExt message) {
            reports.add("rocketmq relay", message.getMsgId(), message.getProperty(MessageConst.PROPERTY_SHARDING_KEY), null, null);
            if ("SPLIT".equals(message.getTags())) {
                client.forward(message, "first", "second");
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
