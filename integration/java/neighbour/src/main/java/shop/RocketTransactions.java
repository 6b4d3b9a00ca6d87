package shop;

import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.springframework.messaging.Message;

/**
 * Decides each half message by its order's id, such as "COMMIT" or "UNKNOWN-ROLLBACK": the first answer, then the answer to the broker's check.
 * For "COMMIT-COMMIT" the first answer comes only after the check, so the broker gets both.
 */
@RocketMQTransactionListener
class RocketTransactions implements RocketMQLocalTransactionListener {
    private final Reports reports;
    private final CompletableFuture<Void> checked = new CompletableFuture<>();

    RocketTransactions(Reports reports) {
        this.reports = reports;
    }

    @Override
    public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object order) {
        if (((Order) order).id().equals("COMMIT-COMMIT")) {
            checked.join();
        }
        return RocketMQLocalTransactionState.valueOf(((Order) order).id().split("-")[0]);
    }

    @Override
    public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
        var id = (String) message.getHeaders().get("order");
        reports.add("rocketmq check", id, null, null, null);
        if (id.equals("COMMIT-COMMIT")) {
            checked.complete(null);
        }
        return RocketMQLocalTransactionState.valueOf(id.substring(id.indexOf('-') + 1));
    }
}
