package shop;

import org.springframework.amqp.core.ExchangeTypes;
import org.springframework.amqp.rabbit.annotation.Exchange;
import org.springframework.amqp.rabbit.annotation.Queue;
import org.springframework.amqp.rabbit.annotation.QueueBinding;
import org.springframework.amqp.rabbit.annotation.RabbitHandler;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.support.AmqpHeaders;
import org.springframework.messaging.handler.annotation.Header;
import org.springframework.stereotype.Component;

@Component
class RabbitListeners {
    private final Reports reports;

    RabbitListeners(Reports reports) {
        this.reports = reports;
    }

    @RabbitListener(bindings = @QueueBinding(
            value = @Queue("${group}.shipping"),
            exchange = @Exchange(name = "${paid}", type = ExchangeTypes.FANOUT)))
    void ship(Order order,
            @Header(AmqpHeaders.MESSAGE_ID) String id,
            @Header(name = "millrace_key", required = false) String key,
            @Header(name = "millrace_tag", required = false) String tag) {
        reports.add("amqp shipping", id, key, tag, order);
    }

    /** Chooses its method by the header __TypeId__. */
    @Component
    @RabbitListener(bindings = @QueueBinding(
            value = @Queue("${group}.typed"),
            exchange = @Exchange(name = "${paid}", type = ExchangeTypes.FANOUT)))
    static class ByType {
        private final Reports reports;

        ByType(Reports reports) {
            this.reports = reports;
        }

        @RabbitHandler
        void order(Order order, @Header(AmqpHeaders.MESSAGE_ID) String id) {
            reports.add("amqp typed", id, null, null, order);
        }

        @RabbitHandler(isDefault = true)
        void unknown(Object payload, @Header(AmqpHeaders.MESSAGE_ID) String id) {
            reports.add("amqp untyped", id, null, null, null);
        }
    }
}
