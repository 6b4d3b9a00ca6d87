package shop;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.ApplicationContext;

/** A Spring service that sends what the Go test writes to its input, and reports what it receives. */
@SpringBootApplication
public class Neighbour {
    record Command(String name, List<Order> orders) {}

    public static void main(String[] args) {
        try {
            createTopics(System.getProperty("rocketmq.name-server"), System.getProperty("paid"), System.getProperty("watched"));
            serve(SpringApplication.run(Neighbour.class, args));
        } catch (Exception e) {
            e.printStackTrace();
        }
        Runtime.getRuntime().halt(1); // the clients' threads would keep the process alive
    }

    /** Does what an operator does before a consumer first starts. */
    private static void createTopics(String nameServer, String... topics) throws Exception {
        var admin = new DefaultMQProducer("admin");
        admin.setNamesrvAddr(nameServer);
        admin.start();
        for (var topic : topics) {
            admin.createTopic("DefaultCluster", topic, 2, null);
        }
        admin.shutdown();
    }

    private static void serve(ApplicationContext context) throws Exception {
        var json = context.getBean(ObjectMapper.class);
        var rabbit = context.getBean(RabbitSender.class);
        var rocket = context.getBean(RocketSender.class);
        var rocketClient = context.getBean(RocketClient.class);
        var kafka = context.getBean(KafkaSender.class);
        var reports = context.getBean(Reports.class);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        reports.done();
        for (String line; (line = input.readLine()) != null; reports.done()) {
            var command = json.readValue(line, Command.class);
            var orders = command.orders();
            var order = orders.get(0);
            switch (command.name()) {
                case "amqp send" -> rabbit.send(order);
                case "amqp send plain" -> rabbit.sendPlain(order);
                case "amqp send with default mapper" -> rabbit.sendWithDefaultMapper(order);
                case "amqp send compressed" -> rabbit.sendCompressed(order);
                case "amqp send batch" -> rabbit.sendBatch(orders);
                case "kafka send compressed" -> kafka.sendCompressed(order);
                case "kafka send tombstone" -> kafka.sendTombstone(order);
                case "kafka send cloud event" -> kafka.sendCloudEvent(order);
                case "kafka start stream" -> kafka.startStream(order);
                case "kafka watch" -> context.getBean(Watchers.class).watchKafka();
                case "rocketmq client batch" -> rocketClient.sendBatch(orders);
                case "rocketmq client one object" -> rocketClient.sendInOneObject(orders);
                case "rocketmq client sharding key" -> rocketClient.sendWithShardingKey(order);
                case "rocketmq client compressed" -> rocketClient.sendCompressed(order);
                case "rocketmq client transaction" -> rocketClient.sendInTransaction(order);
                case "rocketmq send batch" -> rocket.sendBatch(orders);
                case "rocketmq send" -> rocket.send(order);
                case "rocketmq send plain" -> rocket.sendPlain(order);
                case "rocketmq send in transaction" -> rocket.sendInTransaction(order);
                default -> throw new IllegalArgumentException("unknown command: " + command.name());
            }
        }
    }
}
