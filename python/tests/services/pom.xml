<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the Unity Catalog server for bin/test, which downloads it. It is no module of the build. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.sparktensor</groupId>
  <artifactId>test-services</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.unitycatalog</groupId>
      <artifactId>unitycatalog-server</artifactId>
      <version>0.8.0</version>
    </dependency>
  </dependencies>
</project>
