"""Random .tflite files. They are drawn from the schema, and share nothing with the importer."""
