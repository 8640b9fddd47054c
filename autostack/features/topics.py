N_TOPICS = 16  # until the space builds its shape with Shape.of
