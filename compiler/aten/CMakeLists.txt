find_package(Torch REQUIRED)

ingot_add_component(ingot_aten)
target_link_libraries(ingot_aten PUBLIC ingot_ir PRIVATE torch ${CMAKE_DL_LIBS})
