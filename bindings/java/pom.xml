<?xml version="1.0" encoding="UTF-8"?>
<!-- `make jar` builds the native libraries and then runs this, with -Dsardonyx.build=BUILD. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>ai.sardonyx</groupId>
  <artifactId>sardonyx</artifactId>
  <version>0.1.0</version>
  <description>A fast runtime for ONNX models, with ONNX Runtime's interface</description>
  <licenses>
    <license>
      <name>Apache-2.0</name>
    </license>
  </licenses>

  <properties>
    <sardonyx.build>${project.basedir}/../../build/release</sardonyx.build>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <build>
    <directory>${sardonyx.build}/java/maven</directory>
    <resources>
      <resource>
        <directory>${sardonyx.build}/java/native</directory>
        <targetPath>ai/sardonyx/native/${os.name}-${os.arch}</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <compilerArgs>
            <arg>-Xlint:all</arg>
            <arg>-Werror</arg>
          </compilerArgs>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
