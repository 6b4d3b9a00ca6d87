package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import org.springframework.amqp.support.converter.Jackson2JsonMessageConverter;
import org.springframework.amqp.support.converter.MessageConverter;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;

@Configuration
class RabbitConfig {
    @Bean
    MessageConverter jsonConverter(ObjectMapper bootMapper) {
        return new Jackson2JsonMessageConverter(bootMapper, "shop"); // the package of your message classes
    }
}
