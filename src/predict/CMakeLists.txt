# MXNet's predict interface. It loads from memory, which only the format layer's own headers offer.
add_library(requant_predict SHARED c_predict_api.cc predictor.cc)
requant_compile_in_batches(requant_predict)
target_include_directories(requant_predict
                           PRIVATE $<TARGET_PROPERTY:requant_format,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(requant_predict PRIVATE requant::runtime fmt::fmt)
# MXNet has fixed this interface, so the number outlasts our releases.
set_target_properties(requant_predict PROPERTIES SOVERSION 1)
target_compile_options(requant_predict PRIVATE $<$<CONFIG:Release>:-O1>)
