"""What is known about TensorFlow and Keras: names, versions and behaviour."""
