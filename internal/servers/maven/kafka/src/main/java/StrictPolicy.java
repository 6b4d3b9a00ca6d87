import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses a setting that hosted clusters refuse too. A test names it in create.topic.policy.class.name. */
public class StrictPolicy implements CreateTopicPolicy {
    @Override
    public void validate(RequestMetadata topic) {
        if (topic.configs().containsKey("unclean.leader.election.enable")) {
            throw new PolicyViolationException("a topic may not set unclean.leader.election.enable");
        }
    }

    @Override
    public void configure(Map<String, ?> settings) {}

    @Override
    public void close() {}
}
