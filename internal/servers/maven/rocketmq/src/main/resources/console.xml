<!-- By default, RocketMQ logs to many files and prints nothing, so a failed start would have no explanation. -->
<configuration>
  <appender name="console" class="org.apache.rocketmq.logging.ch.qos.logback.core.ConsoleAppender">
    <encoder>
      <pattern>%d %level %logger %message%n</pattern>
    </encoder>
  </appender>
  <root level="WARN">
    <appender-ref ref="console"/>
  </root>
</configuration>
