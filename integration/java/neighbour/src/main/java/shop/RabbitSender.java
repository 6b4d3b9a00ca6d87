package shop;

import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.stereotype.Component;

@Component
class RabbitSender {
    private final RabbitTemplate rabbit;
    private final String topic;

    RabbitSender(RabbitTemplate rabbit, @Value("${placed}") String topic) {
        this.rabbit = rabbit;
        this.topic = topic;
    }

    void send(Order order) {
        rabbit.convertAndSend(topic, "", order, message -> {
            var properties = message.getMessageProperties();
            properties.setMessageId(order.id());
            properties.setHeader("millrace_key", order.account()); // optional
            properties.setHeader("millrace_tag", "WEB"); // optional
            return message;
        });
    }

    void sendPlain(Order order) {
        rabbit.convertAndSend(topic, "", order);
    }

    void sendWithDefaultMapper(Order order) {
        var properties = new MessageProperties();
        properties.setMessageId(order.id());
        rabbit.send(topic, "", new Jackson2JsonMessageConverter().toMessage(order, properties));
    }
}
