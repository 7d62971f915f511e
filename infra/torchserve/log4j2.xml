<?xml version="1.0" encoding="UTF-8"?>
<!-- To the console only. TorchServe's own settings fill the run directory with log files. -->
<Configuration>
  <Appenders>
    <Console name="console"><PatternLayout pattern="%d{ISO8601} %p %c{1} %m%n"/></Console>
  </Appenders>
  <Loggers>
    <Root level="warn"><AppenderRef ref="console"/></Root>
    <Logger name="MODEL_LOG" level="info"/>
  </Loggers>
</Configuration>
