slicerMacroBuildScriptedModule(NAME DLRegistration SCRIPTS DLRegistration.py WITH_GENERIC_TESTS)

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT DLRegistration.py)
endif()
