<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.sparktensor</groupId>
    <artifactId>spark-tensor-parent</artifactId>
    <version>${revision}</version>
  </parent>

  <artifactId>spark-tensor-udt_${artifact.suffix}</artifactId>
  <name>spark-tensor-udt</name>
  <description>The two Spark column types and their hints.</description>

  <dependencies>
    <dependency>
      <groupId>io.sparktensor</groupId>
      <artifactId>spark-tensor-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_${scala.binary.version}</artifactId>
    </dependency>
    <dependency>
      <groupId>org.scala-lang</groupId>
      <artifactId>scala-library</artifactId>
    </dependency>
  </dependencies>
</project>
