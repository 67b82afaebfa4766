package plan

const KeepAnnotation, PassingAnnotation = keepAnnotation, passingAnnotation
