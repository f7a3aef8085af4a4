"""Jobs, which take a config from its input's files to a published result: a fit, a sweep or a prediction.

Each is a generator that calls the stages in turn, and yields each stage's name before it starts on it. So a flow can
make every stage a task of its own, and `attempts.run_job` can try one again.
"""
