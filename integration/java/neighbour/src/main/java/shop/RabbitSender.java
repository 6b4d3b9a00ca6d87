package shop;

import java.util.List;
import org.springframework.amqp.core.MessageProperties;
import org.springframework.amqp.rabbit.batch.SimpleBatchingStrategy;
import org.springframework.amqp.rabbit.core.BatchingRabbitTemplate;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.postprocessor.DeflaterPostProcessor;
import org.springframework.amqp.support.postprocessor.GZipPostProcessor;
import org.springframework.amqp.support.postprocessor.ZipPostProcessor;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.scheduling.concurrent.SimpleAsyncTaskScheduler;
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

    /** The order's id names the compression. */
    void sendCompressed(Order order) {
        var compressor = switch (order.id()) {
            case "zip" -> new ZipPostProcessor();
            case "deflate" -> new DeflaterPostProcessor();
            default -> new GZipPostProcessor();
        };
        rabbit.convertAndSend(topic, "", order, message -> {
            message.getMessageProperties().setMessageId(order.id());
            return compressor.postProcessMessage(message);
        });
    }

    void sendBatch(List<Order> orders) {
        try (var scheduler = new SimpleAsyncTaskScheduler()) {
            var batching = new BatchingRabbitTemplate(rabbit.getConnectionFactory(), new SimpleBatchingStrategy(orders.size(), 1 << 20, 0), scheduler);
            batching.setMessageConverter(rabbit.getMessageConverter());
            batching.setBeforePublishPostProcessors(new GZipPostProcessor());
            orders.forEach(new RabbitSender(batching, topic)::send);
        }
    }

    void sendWithDefaultMapper(Order order) {
        var properties = new MessageProperties();
        properties.setMessageId(order.id());
        rabbit.send(topic, "", new Jackson2JsonMessageConverter().toMessage(order, properties));
    }
}
