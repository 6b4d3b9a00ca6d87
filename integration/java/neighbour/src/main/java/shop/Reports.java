package shop;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.UncheckedIOException;
import org.springframework.stereotype.Component;

/** Tells the Go test what happened, in one line of JSON for each event. */
@Component
class Reports {
    record Report(String from, String id, String key, String tag, Order order) {}

    private final ObjectMapper json;

    Reports(ObjectMapper json) {
        this.json = json;
    }

    void add(String from, String id, String key, String tag, Order order) {
        try {
            System.out.println(json.writeValueAsString(new Report(from, id, key, tag, order)));
        } catch (JsonProcessingException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Says that the service has started, or has finished a command. */
    void done() {
        add("done", null, null, null, null);
    }
}
