package millrace;

import org.apache.rocketmq.store.ha.DefaultHAService;

/**
 * Keeps the broker from listening for replicas. That listener ignores bindAddress, and would
 * offer the stored messages on every interface. The broker finds this class in META-INF/service.
 */
public class NoReplicas extends DefaultHAService {
    @Override
    public void start() {}
}
