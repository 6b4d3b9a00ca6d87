package shop;

import java.time.Instant;

public record Order(String id, String account, long cents, Instant at) {}
