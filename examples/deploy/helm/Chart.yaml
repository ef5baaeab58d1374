apiVersion: v2
name: nowstream
description: Workers that stream ServiceNow tables to Kafka
type: application
version: 0.1.0
