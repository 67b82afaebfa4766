package plan

const KeepAnnotation, PassingAnnotation = keepAnnotation, passingAnnotation

var IsDeactivated = isDeactivated
