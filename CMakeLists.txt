cmake_minimum_required(VERSION 3.20...3.28 FATAL_ERROR)

project(DLRegistration)

# package.py reads these too. The addresses are placeholders until the repository is published.
set(EXTENSION_HOMEPAGE "https://example.com/DLRegistration")
set(EXTENSION_CONTRIBUTORS "The DLRegistration developers")
set(EXTENSION_DESCRIPTION "Registers a head-neck cone-beam CT to its planning CT, and the phases of a lung 4DCT, in seconds and without a GPU. Each result comes with a verdict on whether to trust it.")
set(EXTENSION_ICONURL "https://example.com/DLRegistration/Resources/Icons/DLRegistration.png")
set(EXTENSION_SCREENSHOTURLS "https://example.com/DLRegistration/docs/pictures/cbct.png")
set(EXTENSION_DEPENDS "PyTorch")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(DLRegistration)

# Slicer's macro never installs files from above its own folder, and drops a second call with the same NAME.
file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} DLRegistrationLib/*.py)
file(GLOB_RECURSE resources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  DLRegistrationLib/*.safetensors DLRegistrationLib/*.html Resources/*.png)
slicerMacroBuildScriptedModule(NAME DLRegistrationLib SCRIPTS ${scripts} RESOURCES ${resources})
install(FILES LICENSE NOTICE DESTINATION ${Slicer_INSTALL_SHARE_DIR} COMPONENT RuntimeLibraries)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
