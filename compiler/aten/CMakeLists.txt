ingot_add_component(ingot_aten)
target_link_libraries(ingot_aten PUBLIC ingot_ir PRIVATE ingot_runtime Libtorch::libtorch
                                         ${CMAKE_DL_LIBS})
