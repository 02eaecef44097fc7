<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars of Spark 3.5 on Scala 2.13 for bin/test-lowest, since PyPI has only Scala 2.12.
     It is no module of the build. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.sparktensor</groupId>
  <artifactId>test-spark</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_2.13</artifactId>
      <version>3.5.10</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-mllib_2.13</artifactId>
      <version>3.5.10</version>
    </dependency>
  </dependencies>
</project>
