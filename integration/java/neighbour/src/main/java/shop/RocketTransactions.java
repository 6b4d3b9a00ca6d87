package shop;

import org.apache.rocketmq.spring.annotation.RocketMQTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionListener;
import org.apache.rocketmq.spring.core.RocketMQLocalTransactionState;
import org.springframework.messaging.Message;

/** Decides each half message by its order's id, such as "COMMIT" or "UNKNOWN-ROLLBACK": the first answer, then the answer to the broker's check. */
@RocketMQTransactionListener
class RocketTransactions implements RocketMQLocalTransactionListener {
    private final Reports reports;

    RocketTransactions(Reports reports) {
        this.reports = reports;
    }

    @Override
    public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object order) {
        return RocketMQLocalTransactionState.valueOf(((Order) order).id().split("-")[0]);
    }

    @Override
    public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
        var id = (String) message.getHeaders().get("order");
        reports.add("rocketmq check", id, null, null, null);
        return RocketMQLocalTransactionState.valueOf(id.substring(id.indexOf('-') + 1));
    }
}
