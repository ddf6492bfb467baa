ingot_add_component(ingot_ops rules)
target_link_libraries(ingot_ops PUBLIC ingot_ir PRIVATE ingot_aten)
