import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Caps max.message.bytes as Confluent Cloud does. */
public class SizePolicy implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (Integer.parseInt(topic.configs().getOrDefault("max.message.bytes", "0")) > 8388608) {
            throw new PolicyViolationException("max.message.bytes must be at most 8388608");
        }
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
